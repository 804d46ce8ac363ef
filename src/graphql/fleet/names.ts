import { createName, deleteName, renameName } from '../../commands/names.ts';
import { NAME_KIND_LABELS, type NameKind, STANDARD_NAMES } from '../../domain/names.ts';
import { builder } from '../builder.ts';
import { defineMutation } from '../mutation.ts';

/** Resource classes and traits follow the same rules, so they get the same query and mutations. */
function addNameFields(kind: NameKind, typeName: string, listName: string): void {
  const noun = NAME_KIND_LABELS[kind];
  const access = 'providers:write';

  builder.queryField(listName, (t) =>
    t.stringList({
      description: `The name of every ${noun}, sorted.`,
      authScopes: { access: 'providers:read' },
      args: {
        prefix: t.arg.string({ description: 'Only names with this prefix. "CUSTOM_" excludes the standard names.' }),
      },
      resolve: (_, { prefix }, { fleet }) =>
        [...STANDARD_NAMES[kind], ...fleet.getTable(kind).keys()]
          .filter((name) => name.startsWith(prefix ?? ''))
          .sort(),
    }),
  );

  defineMutation(`create${typeName}`, {
    description: `Adds a custom ${noun}. Adding one that exists changes nothing.`,
    access,
    input: (t) => ({ name: t.string({ required: true, description: 'CUSTOM_ and then A-Z, 0-9 and _.' }) }),
    run: (input, execute) => execute(createName(kind, input)),
    payload: (t) => ({
      created: t.exposeBoolean('result', { nullable: true, description: 'False if it existed already.' }),
    }),
  });

  defineMutation(`rename${typeName}`, {
    description: `Renames a custom ${noun} that no provider has.`,
    access,
    input: (t) => ({
      name: t.string({ required: true, description: 'Its current name.' }),
      newName: t.string({ required: true, description: 'CUSTOM_ and then A-Z, 0-9 and _.' }),
    }),
    run: (input, execute) => execute(renameName(kind, input)),
  });

  defineMutation(`delete${typeName}`, {
    description: `Deletes a custom ${noun} that no provider has.`,
    access,
    input: (t) => ({ name: t.string({ required: true, description: 'Its name.' }) }),
    run: (input, execute) => execute(deleteName(kind, input)),
  });
}

addNameFields('resourceClass', 'ResourceClass', 'resourceClasses');
addNameFields('trait', 'Trait', 'traits');
