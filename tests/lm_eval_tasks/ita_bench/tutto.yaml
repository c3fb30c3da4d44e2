group: prova_ita_bench
task: [prova_pronomi_it-it, prova_verita_mc2_it-it, prova_si_no_it-it, prova_senso]
