"""Tables, text, HTML, diagnostics and plots."""
