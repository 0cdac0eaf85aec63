#pragma once

#include "api/turns/relay.h"

namespace giveway::api {

/// Gives a writer that passes everything on to `writer`, and has the whole turn stored when its last reply ends.
std::shared_ptr<ReplyWriter> keeping(learn::Recorder& recorder, learn::Record record, std::size_t choices,
                                     std::shared_ptr<ReplyWriter> writer);

}  // namespace giveway::api
