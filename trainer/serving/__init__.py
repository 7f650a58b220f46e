"""The HTTP server of `tabkiln serve`, which speaks TensorFlow Serving's and Vertex AI's APIs.

The process:
    options.py, server.py: The flags, the port, and uvicorn in one worker process or several.
    processes.py: Child processes that end with the server.
    served.py, versions.py: The loaded export, and the watch for a newer version of it.

The way of a request:
    app.py: The routes. It chooses where the work of each request runs.
    bodies.py: Receives the body, which becomes a `RawRequest` of messages.py.
    replies.py: Decodes the body, runs the model and encodes the reply.
    requests.py, csv_bodies.py: Decode JSON and CSV. keys.py matches their keys to the model's
        columns, and values.py reads each column's values.
    outputs.py, batcher.py: Run the model, on several small requests at once.
    large_requests.py: Answers large requests in other processes.

A *verb* is the end of a POST route, such as `predict` or `explain`. A framing whose answers are not
one for each row has a verb of its own, served by the module of that name.

What the server says of itself is in descriptions.py, openapi.py and metrics.py (with gaps.py).
"""
