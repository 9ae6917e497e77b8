project:
  output-dir: _docs

website:
  title: "concept_geom"
  description: "Shape, audit and repair latent spaces in which each concept has its own orthogonal axes"
