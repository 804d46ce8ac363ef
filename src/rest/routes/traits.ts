import { createName, deleteName } from '../../commands/names.ts';
import { isCustomName } from '../../domain/names.ts';
import { splitItems } from '../../domain/query-values.ts';
import { type Call, createJsonReply, NO_CONTENT, type Reply, requireName } from '../call.ts';
import { type ErrorMap, HttpError, withErrorMap } from '../errors.ts';
import { listNames } from '../names.ts';
import { getTraitsQuerySchema } from '../schemas.ts';

/** `in:A,B` or `startswith:A`. With any other operator, Placement matches every name. */
function parseNameFilter(filter: string): (name: string) => boolean {
  const [, operator, operand = ''] = /^([^:]*):(.*)$/s.exec(filter) ?? [];
  if (operator === undefined) {
    throw new HttpError(
      400,
      'Badly formatted name parameter. Expected name query string parameter in form: ' +
        `?name=[in|startswith]:[name1,name2|prefix]. Got: "${filter}"`,
    );
  }
  if (operator !== 'in') return (name) => operator !== 'startswith' || name.startsWith(operand.trim());
  const names = new Set(splitItems(operand));
  return (name) => names.has(name);
}

export async function listTraits(call: Call): Promise<Reply> {
  const options = call.parseQuery(getTraitsQuerySchema);
  const matches = parseNameFilter(options.name ?? 'startswith:');
  const associated = options.associated?.toLowerCase();
  if (associated !== undefined && associated !== 'true' && associated !== 'false') {
    throw new HttpError(400, 'The query parameter "associated" only accepts "true" or "false"');
  }
  const fleet = await call.getFleet();
  const used = associated && new Set(fleet.trees.providers.flatMap(({ record }) => record.traits));
  const isIncluded = (name: string): boolean => matches(name) && (!used || used.has(name) === (associated === 'true'));
  return createJsonReply({ traits: listNames(fleet, 'trait').filter(isIncluded) }, Date.now());
}

export async function getTrait(call: Call): Promise<Reply> {
  return { ...NO_CONTENT, modifiedAt: await requireName(call, 'trait') };
}

export async function putTrait(call: Call): Promise<Reply> {
  const { name } = call.params;
  if (!isCustomName(name)) {
    throw new HttpError(
      400,
      'The trait is invalid. A valid trait must be no longer than 255 characters, start with the prefix "CUSTOM_" ' +
        'and use following characters: "A"-"Z", "0"-"9" and "_"',
    );
  }
  const isNew = await call.execute(createName('trait', { name }));
  return { status: isNew ? 201 : 204, location: `/traits/${name}`, modifiedAt: Date.now() };
}

export async function deleteTrait(call: Call): Promise<Reply> {
  const { name } = call.params;
  await requireName(call, 'trait');
  const errorMap: ErrorMap = {
    notCustom: () => new HttpError(400, `Cannot delete standard trait ${name}.`),
    nameInUse: () => new HttpError(409, `The trait ${name} is in use by a resource provider.`),
  };
  await withErrorMap(errorMap, () => call.execute(deleteName('trait', { name })));
  return NO_CONTENT;
}
