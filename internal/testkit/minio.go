package testkit

// MinIO is the S3 server of scripts/tools.txt.
var MinIO = Tool{folder: "minio", program: "minio"}
