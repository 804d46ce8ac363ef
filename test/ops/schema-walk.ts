import {
  type GraphQLArgument,
  type GraphQLField,
  type GraphQLInputField,
  type GraphQLInputType,
  getNamedType,
  getNullableType,
  isCompositeType,
  isEnumType,
  isInputObjectType,
  isInterfaceType,
  isListType,
  isNonNullType,
  isObjectType,
  OperationTypeNode,
} from 'graphql';
import { schema } from '../../src/graphql/schema.ts';
import { AccessPolicy, type Action } from '../../src/service/access.ts';

type Field = GraphQLField<unknown, unknown>;

export const ROOT_FIELDS = Object.values(OperationTypeNode).flatMap((operation) =>
  Object.values(schema.getRootType(operation)!.getFields()).map((field) => ({ operation, field })),
);

export function isAllowedForMember({ extensions: { access } }: Field): boolean {
  const member = { name: 'member', roles: ['member'], projectId: 'a' };
  return access === undefined || new AccessPolicy().getScope(member, access as Action) !== 'none';
}

function formatRequiredInputs(inputs: readonly (GraphQLArgument | GraphQLInputField)[]): string {
  const required = inputs.filter(({ type, defaultValue }) => isNonNullType(type) && defaultValue === undefined);
  return required.map(({ name, type }) => `${name}: ${formatSampleValue(type)}`).join();
}

function formatSampleValue(inputType: GraphQLInputType): string {
  const type = getNullableType(inputType);
  if (isListType(type)) return '[]';
  if (isEnumType(type)) return type.getValues()[0]!.name;
  if (isInputObjectType(type) && type.isOneOf) {
    const [field] = Object.values(type.getFields());
    return `{ ${field!.name}: ${formatSampleValue(field!.type)} }`;
  }
  if (isInputObjectType(type)) return `{ ${formatRequiredInputs(Object.values(type.getFields()))} }`;
  return { String: '"x"', ID: '"x"', Boolean: 'true' }[type.name] ?? '1';
}

/** Selects every descendant of `field` that a member may select. Each type is entered once on each path. */
export function buildSelection(field: Field, path: readonly string[] = []): string {
  const type = getNamedType(field.type);
  if (isInterfaceType(type)) return ' { __typename nodeId }';
  if (!isObjectType(type)) return '';
  const selections = Object.values(type.getFields())
    .filter((child) => isAllowedForMember(child) && ![...path, type.name].includes(getNamedType(child.type).name))
    .map((child) => formatFieldCall(child) + buildSelection(child, [...path, type.name]));
  return ` { __typename ${selections.join(' ')} }`;
}

function formatFieldCall({ name, args }: Field): string {
  return formatRequiredInputs(args) ? `${name}(${formatRequiredInputs(args)})` : name;
}

/** Returns the smallest valid selection of `field`. */
export function buildMinimalOperation(field: Field): string {
  return formatFieldCall(field) + (isCompositeType(getNamedType(field.type)) ? ' { __typename }' : '');
}
