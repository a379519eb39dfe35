/* The rank that creates a difference's symlink is the first, on any host that shares the directory.
 */
#include "recorder/differences.h"

#include <unistd.h>

#include "common/settings.h"

void record_difference(struct rank_reservation *reservation, enum difference difference)
{
    struct rank *rank = &reservation->rank;

    if (difference >= DIFFERENCE_COUNT ||
        !rank_metadata_add_difference(&rank->metadata, differences[difference].name))
        return;
    g_autofree char *target = get_rank_path(NULL, rank->number, RANK_METADATA),
                    *link = g_strconcat(reservation->directory, "/" DIFFERENCE_LINK_PREFIX,
                                        differences[difference].name, NULL);

    rank_metadata_save(&rank->metadata, rank->metadata_path, NULL);
    if ((symlink(target, link) == 0 || errno != EEXIST) &&
        setting_get_choice(SETTING_LOG) != LOG_QUIET)
        print_message("unlike in a native run, %s.", differences[difference].description);
}
