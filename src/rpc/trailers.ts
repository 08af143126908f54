// The details of an error travel in the call's trailing metadata.
import { Metadata } from '@grpc/grpc-js';
import type { ErrorDetails } from '../core/errors.js';

const REASON = 'postrider-reason';
/** Binary, since it may be a name as the caller wrote it. */
const SUBJECT = 'postrider-subject-bin';
/** Many clients take no more than 8 KiB of metadata. */
const SUBJECT_LENGTH = 500;

/** The reason is there even when it is empty, which tells the gateway's refusals from gRPC's own failures. */
export function trailersOf({ reason = '', subject }: ErrorDetails): Metadata {
  const trailers = new Metadata();
  trailers.set(REASON, reason);
  if (subject) trailers.set(SUBJECT, Buffer.from(subject.slice(0, SUBJECT_LENGTH)));
  return trailers;
}

/** Undefined for a failure that gRPC itself has reported. */
export function detailsIn(trailers: Metadata | undefined): ErrorDetails | undefined {
  const reason = trailers?.get(REASON)[0]?.toString();
  return reason === undefined ? undefined : { reason, subject: trailers?.get(SUBJECT)[0]?.toString() };
}
