# For Compose, whose DNS gives one address for each replica. The alerts rely on these job names.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: flumen-gateway
    dns_sd_configs:
      - { names: [gateway], type: A, port: 7072 }
  - job_name: flumen-worker
    dns_sd_configs:
      - { names: [worker], type: A, port: 7071 }
