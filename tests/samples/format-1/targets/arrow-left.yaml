{format: 1}
