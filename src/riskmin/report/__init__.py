"""Part of riskmin."""
