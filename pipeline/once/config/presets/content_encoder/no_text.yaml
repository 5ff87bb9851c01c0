_target_: once.encoders.no_text.NoText
