// A gRPC handler, as a plain HTTP request uses it.
import type { MethodDefinition, StatusObject } from '@grpc/grpc-js';
import { messageOf, PostriderError } from '../../core/errors.js';
import type { LocalCall } from '../server/local-call.js';
import type { Exchange } from './exchange.js';

export const JSON_TYPE = 'application/json';

type Respond = (error: Partial<StatusObject> | null, response?: unknown) => void;

export interface Served {
  method: MethodDefinition<unknown, unknown>;
  handle: (call: LocalCall, respond?: Respond) => void;
}

/** Most hubs never need it. */
export const loadCodec = () => import('./json-codec.js');

export function requestIn(bytes: Buffer, { method }: Served): unknown {
  try {
    return method.requestDeserialize(bytes);
  } catch (cause) {
    throw new PostriderError('invalid', `That is no request of ${method.path}: ${messageOf(cause)}`);
  }
}

/** Undefined if the call has failed, and then the client has been told. */
export function responseOf(
  { method, handle }: Served,
  call: LocalCall,
  exchange: Exchange,
): Promise<Buffer | undefined> {
  return new Promise((resolve) => {
    handle(call, (error, response) => {
      if (error) exchange.fail(error);
      resolve(error ? undefined : method.responseSerialize(response));
    });
  });
}
