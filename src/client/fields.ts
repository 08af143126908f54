// Protobuf would silently turn a wrong value into another, so the SDK checks before it encodes.
import { messageOf, PostriderError } from '../core/errors.js';
import { type WireTime, wireTime } from '../rpc/wire-values.js';
import type { Data } from './types.js';

export function wholeNumber<T extends number | undefined>(name: string, value: T): T {
  if (value === undefined || (Number.isInteger(value) && value >= 0 && value < 2 ** 32)) return value;
  throw new PostriderError('invalid', `"${name}" must be a whole number, 0 or more, not ${String(value)}`);
}

export function requiredText(name: string, value: unknown): string {
  if (typeof value === 'string') return value;
  throw new PostriderError('invalid', `"${name}" must be a string`);
}

export function text(name: string, value: unknown): string | undefined {
  return value === undefined ? undefined : requiredText(name, value);
}

export function duration(name: string, ms: number | undefined): WireTime | undefined {
  return ms === undefined ? undefined : wireTime(wholeNumber(name, Math.ceil(ms)));
}

export function dataToWire({ data, dataJson }: Data): string | undefined {
  if (dataJson !== undefined && data === undefined) return text('dataJson', dataJson);
  try {
    const json = JSON.stringify(data) as string | undefined;
    // A received message has both, and may be passed on as it is.
    if (dataJson === undefined || JSON.stringify(JSON.parse(dataJson)) === json) return dataJson ?? json;
  } catch (cause) {
    throw new PostriderError('invalid', `"data" is not JSON: ${messageOf(cause)}`, { cause });
  }
  throw new PostriderError('invalid', '"data" and "dataJson" differ: give only one of them');
}

export function dataFromWire(dataJson: string): Data {
  if (dataJson === '') return {};
  try {
    return { data: JSON.parse(dataJson) as unknown, dataJson };
  } catch {
    // Only a host that breaks the protocol sends this, and it must not stop the stream.
    return { data: dataJson, dataJson: JSON.stringify(dataJson) };
  }
}

export function taskIds(name: string, ids: number[] | undefined): number[] {
  if (ids !== undefined && !Array.isArray(ids))
    throw new PostriderError('invalid', `"${name}" must be a list of task ids`);
  return (ids ?? []).map((id) => wholeNumber(name, id));
}
