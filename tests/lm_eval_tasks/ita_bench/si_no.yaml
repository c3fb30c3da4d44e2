include: _scelta_yaml
task: prova_si_no_it-it
dataset_path: prova/frasi
doc_to_text: "Domanda: è vero che {{text | lower}}\nRisposta (Sì o No): "
doc_to_choice: ["No", "Sì"]
doc_to_target: label
target_delimiter: ""
