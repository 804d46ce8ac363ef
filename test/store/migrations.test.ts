import { readFileSync } from 'node:fs';
import { PGlite } from '@electric-sql/pglite';
import { expect, onTestFinished, test } from 'vitest';
import { diffSchema } from '../../scripts/schema-diff.ts';
import { migrateDatabase } from '../../src/store/migrations.ts';
import { openDatabase } from '../../src/store/open-database.ts';
import { createTestDataDirectory } from '../support/database.ts';

const NEW_MODEL = `
model Note {
  id         String @id
  consumerId String
  consumer   Consumer @relation(fields: [consumerId], references: [id], onDelete: NoAction, onUpdate: NoAction)
}`;

test('the migrations match schema.prisma, and a generated migration makes them match a changed schema', async () => {
  const { database, cleanup } = await createTestDataDirectory();
  onTestFinished(cleanup);
  await using pglite = await PGlite.create(`${database.dataDir}/postgres`);
  const schema = readFileSync('prisma/schema.prisma', 'utf8');
  expect(await diffSchema(pglite, schema)).toBe('');

  const changedSchema = schema.replace('model Consumer {', '$&\n  notes Note[]') + NEW_MODEL;
  const sql = await diffSchema(pglite, changedSchema);
  expect(sql).toContain('"id" TEXT COLLATE "C" NOT NULL');
  expect(sql).toMatch(/FOREIGN KEY .* DEFERRABLE INITIALLY DEFERRED;/);
  await pglite.exec(sql);
  expect(await diffSchema(pglite, changedSchema)).toBe('');
});

test('a database with a migration of a newer release is refused, and not changed', async () => {
  const { database: options, cleanup } = await createTestDataDirectory();
  onTestFinished(cleanup);
  const database = await openDatabase(options);
  onTestFinished(() => database.close());
  await database.query(
    "UPDATE _prisma_migrations SET migration_name = '9999_future' WHERE migration_name = '0001_init'",
  );
  await expect(migrateDatabase(database)).rejects.toThrow(/"9999_future".*newer release/);
  expect(await database.query("SELECT FROM _prisma_migrations WHERE migration_name = '0001_init'")).toEqual([]);
});
