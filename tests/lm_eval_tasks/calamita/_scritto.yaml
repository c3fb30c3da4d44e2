tag: prova_calamita_scritto
test_split: test
generation_kwargs:
  do_sample: false
  until: ["</s>", "\n\n"]
