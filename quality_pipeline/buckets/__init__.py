"""S3 and Azure: their URLs, clients, listings and objects. The libraries are imported only once a bucket is used."""
