"""`mcbench novelty`: one-class SVM sweeps, selection and fusion."""
