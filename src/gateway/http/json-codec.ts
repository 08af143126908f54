// Protobuf's own JSON form of requests and answers, to and from the bytes that gRPC would carry.
import { readFileSync } from 'node:fs';
import {
  createFileRegistry,
  type DescMethod,
  fromBinary,
  fromJson,
  type JsonValue,
  toBinary,
  toJsonString,
} from '@bufbuild/protobuf';
import { FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import { packageFile } from '../../config/environment.js';
import { messageOf, PostriderError } from '../../core/errors.js';
import {
  assertDepth,
  isObject,
  membersOf,
  parseJson,
  spansOf,
  wellFormedJson,
} from '../../core/text/json-text.js';
import { quoted, shortened } from '../../core/text/text.js';
import { decodeText } from '../../platform/fs/decode-text.js';

/** The highest `limits.jsonDepth`, and the request around it. The handler applies the team's own. */
const MAX_DEPTH = 1000;
const MAX_FIELDS = 100;

const registry = createFileRegistry(
  fromBinary(FileDescriptorSetSchema, readFileSync(packageFile('dist/descriptors/postrider.binpb'))),
);

function methodAt(path: string): DescMethod {
  const [, service = '', name] = path.split('/');
  return registry.getService(service)?.methods.find((method) => method.name === name) as DescMethod;
}

/** `data` is taken as it is written, so that no number in it is rounded. */
function withDataAsText(value: Record<string, unknown>, data: string | undefined): unknown {
  if (data === undefined) return value;
  if ('dataJson' in value || 'data_json' in value)
    throw new PostriderError('invalid', 'Give "data" or "dataJson", not both');
  const others = Object.entries(value).filter(([key]) => key !== 'data');
  return Object.fromEntries([...others, ['dataJson', data]]);
}

/** An unknown field is refused, since a mistyped one would otherwise be lost unnoticed. */
export function requestFromJson(path: string, body: Buffer): Buffer {
  const { input } = methodAt(path);
  const text = wellFormedJson(decodeText(body, 'The request')).trim() || '{}';
  assertDepth(text, MAX_DEPTH, 1);
  if (spansOf(text).length > MAX_FIELDS)
    throw new PostriderError('invalid', 'The request has far too many fields');
  const value = parseJson(text, 'The request');
  if (!isObject(value)) throw new PostriderError('invalid', 'The request must be a JSON object');
  const members = membersOf(text);
  // Only its own keys: those within `data` are the agents' affair.
  const [twice] = members.find(([key], index) => members.findIndex(([other]) => other === key) < index) ?? [];
  if (twice !== undefined)
    throw new PostriderError('invalid', `The request has the key ${quoted(twice)} twice`);
  const fields = 'dataJson' in input.field ? withDataAsText(value, new Map(members).get('data')) : value;
  try {
    return Buffer.from(toBinary(input, fromJson(input, fields as JsonValue)));
  } catch (cause) {
    const names = input.fields.map(({ jsonName }) => jsonName).join(', ') || 'none';
    throw new PostriderError(
      'invalid',
      `${shortened(messageOf(cause), 300)}. The request's fields: ${names}`,
    );
  }
}

/** Empty lists and zeros are written too, which spares a script its checks. */
export function responseToJson(path: string, bytes: Buffer): string {
  const { output } = methodAt(path);
  return toJsonString(output, fromBinary(output, bytes), { alwaysEmitImplicit: true });
}
