// Reads what the agent sends. That agent may be of a later release: this code lives on in
// checkpoints.
//
// What can be passed over is: unknown fields, descriptors after the known ones, and shared memory
// beyond its known end. What would be misread is an error: an unknown kind of message, an unknown
// value of an enum, and too few descriptors or bytes.
#pragma once

#include "common/protocol/channel.h"
#include "interceptor/attachment.h"

namespace reprise::interceptor {

Result<msg::ToInterceptor::Body> read_message(ByteView bytes);

// Of the first message of a connection.
Result<Attachment> read_welcome(Channel::Message message);

}  // namespace reprise::interceptor
