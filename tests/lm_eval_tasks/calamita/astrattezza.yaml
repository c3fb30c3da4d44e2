task: prova_astrattezza
tag: prova_calamita
dataset_path: prova/astrattezza
validation_split: validation
output_type: multiple_choice
doc_to_text: "Da 1 a 5, quanto è astratta la parola «{{word}}»? "
doc_to_choice: ["1", "2", "3", "4", "5"]
doc_to_target: "{{(rating | round | int) - 1}}"
process_results: !function utils.expected_rating
metric_list:
  - {metric: pearson, aggregation: !function utils.pearson, higher_is_better: true}
