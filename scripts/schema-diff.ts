import { readFileSync } from 'node:fs';
import type { PGlite } from '@electric-sql/pglite';
import { bindMigrationAwareSqlAdapterFactory } from '@prisma/driver-adapter-utils';
import * as bindings from '@prisma/schema-engine-wasm/schema_engine_bg';
import { PrismaPGlite } from 'pglite-prisma-adapter';

const EMPTY_MIGRATION = '-- This is an empty migration.';

/** Instantiates Prisma's schema engine. The package's entry point requires a bundler, so the module is linked here. */
async function loadSchemaEngine(): Promise<typeof bindings.SchemaEngine> {
  const moduleUrl = new URL(
    'schema_engine_bg.wasm',
    import.meta.resolve('@prisma/schema-engine-wasm/schema_engine_bg'),
  );
  const { instance } = await WebAssembly.instantiate(readFileSync(moduleUrl), { './schema_engine_bg.js': bindings });
  bindings.__wbg_set_wasm(instance.exports);
  instance.exports.__wbindgen_start();
  return bindings.SchemaEngine;
}

const SchemaEngine = await loadSchemaEngine();

/** Returns the SQL that takes the tables of `pglite` to the Prisma schema `content`, or "" if they already match. */
export async function diffSchema(pglite: PGlite, content: string): Promise<string> {
  const files = [{ path: 'schema.prisma', content }];
  const adapter = bindMigrationAwareSqlAdapterFactory(new PrismaPGlite(pglite));
  const engine = await SchemaEngine.new({ datamodels: [['schema.prisma', content]] }, () => {}, adapter);
  const { stdout } = await engine.diff({
    from: { tag: 'schemaDatasource', files, configDir: '.' },
    to: { tag: 'schemaDatamodel', files },
    script: true,
    exitCode: null,
    filters: { externalTables: [], externalEnums: [] },
  });
  const sql = stdout?.trim() ?? '';
  if (sql === EMPTY_MIGRATION) return '';
  // Prisma cannot declare a collation or a deferred constraint, and it may qualify names with the schema.
  return sql
    .replaceAll('"public".', '')
    .replace(/(" TEXT)(?=[ ,;\n])/g, '$1 COLLATE "C"')
    .replace(/( FOREIGN KEY .*);/g, '$1 DEFERRABLE INITIALLY DEFERRED;');
}
