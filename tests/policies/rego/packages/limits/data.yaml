kept: [aws_db_instance, aws_dynamodb_table, terraform_data]
updates: 2
