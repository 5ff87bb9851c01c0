model: null
