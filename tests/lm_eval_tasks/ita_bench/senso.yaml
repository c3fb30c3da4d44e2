group: prova_senso
task: [prova_senso_mc, prova_senso_cloze]
aggregate_metric_list:
  - {metric: acc, aggregation: mean, weight_by_size: false}
  - {metric: acc_norm, aggregation: mean}
