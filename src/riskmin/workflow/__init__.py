"""The job behind `riskmin fit`: from a file's rows and the user's choices to a model and its figures."""
