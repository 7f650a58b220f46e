"""Vertex AI: creating its jobs and endpoints with `tabkiln vertex`, and running inside its jobs.

The subcommands take the flags in `options`:

- `jobs` submits and follows training jobs, and `study` describes what a tuning job varies.
- `deployment` puts a model on an endpoint, and `batch` runs a batch prediction job. Both get their
  model from `registration`.

`staging` uploads the local files that they need, and `placement` checks buckets and images early.
`requests` builds the REST API's objects, and `service` sends them. Only `service` needs Google's
SDK, so it is imported late, and a dry run works without it.

`environment` is the other side: it reads the variables that Vertex AI sets inside a training job.
"""
