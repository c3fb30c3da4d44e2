include: _scritto.yaml
task: prova_foglietto
dataset_path: prova/traduzione
doc_to_text: "Elenca le parole di questa frase, tradotte: {{english}}\nparole: "
doc_to_target: italian
metric_list:
  - {metric: !function utils.words_found, aggregation: mean, higher_is_better: true}
