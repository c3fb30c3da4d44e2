"""lm-eval's tasks. It builds their prompts and marks their outputs, and Pagella does the rest.

`library` finds a task, and `running` asks a model about it. `logs` reads what lm-eval itself ran,
for `imported`. Both ways give a `suite`, and `marking` makes the marks that its run stores.
"""
