include: _scelta_yaml
task: prova_senso_mc
dataset_path: prova/frasi
doc_to_text: "{{text}}\nDomanda: La frase ha senso? Rispondi sì o no:"
doc_to_choice: ["no", "sì"]
doc_to_target: "{{label | int}}"
