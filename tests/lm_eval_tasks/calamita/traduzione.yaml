include: _scritto.yaml
task: prova_traduzione
dataset_path: prova/traduzione
doc_to_text: "Traduci in italiano: <{{english}}>"
doc_to_target: italian
process_results: !function utils.between_brackets
metric_list:
  - metric: bleu
  - metric: chrf
