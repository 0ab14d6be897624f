compare: {}
