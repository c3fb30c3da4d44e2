include: senso_mc.yaml
task: prova_senso_cloze
process_docs: !function utils.first_five
doc_to_text: "{{text}}\nLa frase"
doc_to_choice: ["non ha senso", "ha senso"]
