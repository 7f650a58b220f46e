"""Answers requests with TensorFlow's session loader alone: `python THIS REQUESTS.json`."""

import json
import sys

import numpy as np
import tensorflow as tf

answers = []
with open(sys.argv[1], encoding="utf-8") as file:
    jobs = json.load(file)
for job in jobs:
    config = tf.compat.v1.ConfigProto()
    if not job.get("optimised", True):
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        # A call that is not inlined is optimised all the same.
        config.graph_options.optimizer_options.do_function_inlining = True
        config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    with tf.compat.v1.Session(graph=tf.Graph(), config=config) as session:
        graph = tf.compat.v1.saved_model.load(session, ["serve"], job["export"])
        answers.append({})
        for name, inputs in job["requests"].items():
            signature = graph.signature_def[name]
            assert set(signature.inputs) == set(inputs)
            feeds = {signature.inputs[key].name: value for key, value in inputs.items()}
            found = session.run({key: out.name for key, out in signature.outputs.items()}, feeds)
            answers[-1][name] = {
                key: (
                    np.vectorize(bytes.decode)(array) if array.dtype == object else array
                ).tolist()
                for key, array in found.items()
            }
        functions = graph.graph_def.library.function
        assert not any(function.attr["_XlaMustCompile"].b for function in functions)
assert not {"tabkiln", "trainer", "models", "input_pipeline", "utils"} & set(sys.modules)
print(json.dumps(answers))
