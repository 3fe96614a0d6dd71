"""BERT, RoBERTa and XLM-R, as embedders, classifiers and rerankers."""
