"""Reading the model that `--pretrained` names, which must have the architecture of Chronos-2.

`source.py` finds the model's two files, in a folder or through `hub.py` on the Hugging Face hub.
`config.py` reads `config.json`, and `weights.py` builds the model from `model.safetensors`.
"""
