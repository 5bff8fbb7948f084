name: varying
