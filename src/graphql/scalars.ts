import { GraphQLError, Kind, valueFromASTUntyped } from 'graphql';
import { z } from 'zod';
import type { CapabilityValue } from '../domain/capability.ts';
import type { Json } from '../domain/policy.ts';
import { builder } from './builder.ts';

function toAmount(value: unknown): number {
  if (Number.isSafeInteger(value)) return value as number;
  throw new GraphQLError('An Amount is a whole number up to 2^53 - 1');
}

builder.scalarType('Amount', {
  description: 'An integer up to 2^53 - 1. Capacities and totals exceed the range of Int.',
  serialize: (amount) => amount,
  parseValue: toAmount,
  parseLiteral: (node) => toAmount(node.kind === Kind.INT ? Number(node.value) : NaN),
});

// The commands validate these two scalars, so that an error has the field's path.
builder.scalarType('CapabilityValue', {
  description: 'A number, a string, a boolean or a list of strings.',
  serialize: (value) => value,
  parseValue: (value) => value as CapabilityValue,
  parseLiteral: (node, variables) => valueFromASTUntyped(node, variables) as CapabilityValue,
});

builder.scalarType('JSON', {
  description: 'Any JSON value.',
  serialize: (value) => value,
  parseValue: (value) => value as Json,
  parseLiteral: (node, variables) => valueFromASTUntyped(node, variables) as Json,
});

const isoTime = z.iso.datetime({ offset: true });

builder.scalarType('DateTime', {
  description: 'A timestamp in ISO 8601 with its offset, such as 2030-01-31T12:00:00Z.',
  serialize: (milliseconds) => new Date(milliseconds).toISOString(),
  parseValue(value) {
    const text = isoTime.safeParse(value).data;
    if (text) return Date.parse(text);
    throw new GraphQLError('A DateTime is written like 2030-01-31T12:00:00Z');
  },
});
