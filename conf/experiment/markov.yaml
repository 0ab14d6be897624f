markov: {}
