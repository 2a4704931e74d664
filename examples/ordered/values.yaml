# The shop is played by psql, so that the chart needs no image but the public one of PostgreSQL.
image: postgres:17.2
# One of the versions below.
version: '1.0'
replicas: 2
# Once the Job is this old, an upgrade runs it again if the database has lost its volume.
ttlSeconds: 300

# What each version's migration does, and the query without which its app exits. No migration is safe to repeat.
versions:
  '1.0':
    migration: |
      CREATE TABLE IF NOT EXISTS products (name text);
      INSERT INTO products VALUES ('tea');
    query: SELECT name FROM products
  '2.0':
    migration: |
      CREATE TABLE IF NOT EXISTS products (name text);
      ALTER TABLE products ADD COLUMN price integer;
      INSERT INTO products VALUES ('coffee', 4);
    query: SELECT name, price FROM products
  # This migration fails, because the rows that exist have no value for the new column.
  '3.0':
    migration: |
      ALTER TABLE products ADD COLUMN sku text NOT NULL;
    query: SELECT name, price, sku FROM products

database:
  image: postgres:17.2
  password: change-me
  storage: 1Gi
