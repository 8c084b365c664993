"""The web page: the chat and the verifier lab, on Gradio."""
