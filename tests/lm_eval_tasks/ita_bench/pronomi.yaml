include: _scelta_yaml
task: prova_pronomi_it-it
dataset_path: prova/pronomi
process_docs: !function utils.fill_the_gap
target_delimiter: ""
