apiVersion: v2
name: kaiso
description: A key-value service for machines with mixed storage, with its operator and etcd
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [key-value, tiered-storage, persistent-memory]
