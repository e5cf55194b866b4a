# A further release that takes some namespaces off the main one.
controlPlane: {enabled: false}
exporter: {namespaces: [team-*]}
