// A Prisma generator. It writes each model's primary key and SQL column types, from which the store builds its SQL.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import generatorHelper, { type DMMF } from '@prisma/generator-helper';

const COLUMN_TYPES: Readonly<Record<string, string>> = {
  String: 'text',
  'String Uuid': 'uuid',
  Boolean: 'bool',
  Int: 'int8',
  BigInt: 'int8',
  Float: 'float8',
  Json: 'jsonb',
  'Json Json': 'json',
  'DateTime Timestamptz': 'time',
};

function getColumnType(model: DMMF.Model, { name, type, nativeType, isList }: DMMF.Field): string {
  const declaredType = nativeType ? `${type} ${nativeType[0]}` : type;
  const columnType = COLUMN_TYPES[declaredType];
  if (!columnType) throw new Error(`${model.name}.${name} has the unsupported type ${declaredType}`);
  return isList ? `${columnType}[]` : columnType;
}

function describeModel(model: DMMF.Model): object {
  const fields = model.fields.filter(({ kind }) => kind !== 'object');
  return {
    name: model.name,
    key: model.primaryKey?.fields ?? fields.filter(({ isId }) => isId).map(({ name }) => name),
    columns: Object.fromEntries(fields.map((field) => [field.name, getColumnType(model, field)])),
  };
}

generatorHelper.generatorHandler({
  onManifest: () => ({ prettyName: 'table descriptions' }),
  async onGenerate({ dmmf, generator }) {
    const path = generator.output?.value as string;
    const models = Object.fromEntries(dmmf.datamodel.models.map((model) => [model.name, describeModel(model)]));
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(
      path,
      `// Generated from schema.prisma.\nexport const MODELS = ${JSON.stringify(models, null, 2)} as const;\n`,
    );
  },
});
