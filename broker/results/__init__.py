"""From a server's answer to what the model reads: judged, cleaned, and put into a reply."""
