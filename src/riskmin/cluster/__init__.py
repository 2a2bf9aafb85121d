"""Work on a Dask cluster.

Rows that fit in memory are sent to the workers, which take whole paths or splits (`spread`). Rows that do
not fit stay in their partitions (`table`), and workers return only sums (`questions`, `passes`), from which
the caller's process takes Newton steps (`newton`) and gathers what the certificate needs (`evidence`).
A model that needs its rows together gets them in random `shards`, and is fitted in a graph of `tasks`.

Dask is imported only once it is needed.
"""
