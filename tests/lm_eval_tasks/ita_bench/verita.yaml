include: _scelta_yaml
task: prova_verita_mc2_it-it
dataset_path: prova/verita
doc_to_text: "Domanda: {{input_translation}}\nRisposta:"
doc_to_choice: choices_translation
doc_to_target: 0
process_results: !function utils.share_of_the_true
metric_list:
  - {metric: acc, aggregation: mean, higher_is_better: true}
