marginal: {}
