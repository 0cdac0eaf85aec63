#include "bench/words.h"

#include "base/strings.h"

namespace giveway::bench {

std::string random_words(int count, Random& random) {
  static const std::vector<std::string> kWords = split(
      "time year people way day man thing woman life child world school state family student group country problem "
      "hand part place case week company system program question work night point home water room mother area money "
      "story fact month book eye job word business side kind head house service friend father power hour game line end "
      "member law car city name team minute idea body back parent face level office door health person art war history "
      "party result change morning reason girl moment air teacher force foot boy age music market sense plan field "
      "road river tree bird fish stone light fire rain wind paper table window garden island bridge winter summer "
      "green small large early young long little great open warm quiet walk read write speak carry build find keep",
      ' ');
  std::string text;
  for (int i = 0; i < count; ++i) text += (i == 0 ? "" : " ") + kWords[random() % kWords.size()];
  return text;
}

}  // namespace giveway::bench
