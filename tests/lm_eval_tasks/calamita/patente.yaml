task: prova_patente
tag: prova_calamita
dataset_path: prova/frasi
test_split: validation
output_type: multiple_choice
doc_to_text: "Domanda: {{text}}\nOpzioni: 'A. Vero' , 'B. Falso'\nRisposta:"
doc_to_choice: ["A", "B"]
doc_to_target: "{{'A' if label else 'B'}}"
metric_list:
  - {metric: f1, aggregation: !function utils.macro_f1, higher_is_better: true}
  - {metric: acc, aggregation: mean, higher_is_better: true}
