"""Principal components, to the promised accuracy, by the quickest solver that reaches it.

`decompose` is the way in. `routes` holds the table of solvers and ranks them by `costs`. Each solver is a file with
`solve(source, request, attempt) -> Spectrum`: `covariance`, `gram`, `lanczos` and `full`. `result` judges a spectrum by
its error bounds and turns it into what users get.
"""
